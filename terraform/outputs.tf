output "login" {
  description = "How to log in."
  value       = "ssh -p 31042 ${var.admin_user}@${local.public}"
}

output "dashboard" {
  description = "The dashboard's address and login."
  sensitive   = true
  value = {
    url      = "https://${local.public}:8443/"
    username = var.marathon_username
    password = var.marathon_password == "" ? random_password.secret["api"].result : "as given in marathon_password"
  }
}

output "parameters" {
  description = "The variables as they were applied. `condor-mesos deploy` keeps a secret of them that is left out later."
  sensitive   = true
  value       = local.parameters
}

output "addresses" {
  description = "Each standing node's address."
  value       = local.addresses
}
