variable "hcloud_token" {
  sensitive = true
  default   = ""
}
variable "dns_token" { type = string }
variable "s3_secret_key" { type = string }
variable "name" { default = "staging" }
variable "production" {
  type    = bool
  default = false
}
variable "pools" {
  type = list(object({
    name        = string
    server_type = string
    location    = optional(string, "fsn1")
    labels      = optional(list(string), [])
    taints      = optional(list(string), [])
    count       = number
  }))
}
