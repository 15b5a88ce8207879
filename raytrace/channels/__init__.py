"""Path lists, and the channel responses made from them."""
