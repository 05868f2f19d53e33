"""Which standing node may install the system's updates or reboot, and when."""
