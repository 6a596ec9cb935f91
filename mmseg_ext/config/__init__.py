"""Loading, overriding and traversing configs."""
