"""From a scan and a radio map to a fix."""
