"""Filters, the channeliser and the scaler, on arrays."""
