"""The planner page.

The browser only draws and points: the scripts in `static` turn the mouse and the keys into requests, and show
what comes back. `server` passes each request to its `Tab`, which edits the one `Project` that all tabs share.
The project starts whatever tracing the edit calls for, and every tab is then sent the parts that changed.
"""
