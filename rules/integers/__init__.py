"""INT64, INT32 and UINT8."""
