"""Clusters that the Terraform module makes, for clouds and logins with which Heat cannot be used."""
