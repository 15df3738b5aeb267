"""The PyTorch front end. Importing this package does not import torch."""
