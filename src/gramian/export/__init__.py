"""Terms and coefficients to SQL and ONNX. `scoring` writes the arithmetic once, for both."""
