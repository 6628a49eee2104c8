"""Files of variable-length records, and the `Ragged` arrays that hold them."""
