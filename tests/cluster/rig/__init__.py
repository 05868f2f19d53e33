"""A test cloud: real OpenStack services, whose Nova boots each server's user data in a container or a VM.

Tests use `cloud.Cloud` and `images.derive`, and `vm_image` for VMs. `python -m tests.cluster.rig --help` lists
the commands for use by hand.
"""
