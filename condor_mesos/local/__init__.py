"""The whole pool on one machine: real services, on loopback, with authentication on."""
