"""Soft trees and forests of them, trained by gradient descent."""
