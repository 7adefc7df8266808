"""Training soft trees and soft forests by gradient descent. Start reading at `fitting`."""
