"""Equations as one record: how they are read from text, solved, and compared with readings."""
