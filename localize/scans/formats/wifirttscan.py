"""The CSV logs of WifiRttScan, Google's ranging app for Android. They are long tables with odd headings.

The "true range" is what the user typed into the app, so it is not read.
"""

HEADINGS = {
    "#<Time(ms)>": "time_ms",
    "<Time(ms)>": "time_ms",
    "<Est. Range(m)>": "range",
    "<RSSI(dBm)>": "rssi",
    "<AP-MAC>": "ap",
}
