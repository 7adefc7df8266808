"""Single trees and randomised forests: one exact grower, run on one sample of rows or on many."""
