"""Auto: a booster, extra trees and a soft forest, cross-fitted and blended."""
