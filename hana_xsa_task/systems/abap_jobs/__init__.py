"""Classic ABAP background jobs (SM36 and SM37), through SAP's external scheduler interface XBP."""
