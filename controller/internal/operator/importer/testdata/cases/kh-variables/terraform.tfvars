hcloud_token = "SECRET-hetzner-token"
dns_token    = "SECRET-dns-token"
name         = "shop"
production   = true
pools        = [{ name = "web", server_type = "cx33", count = "2" }]
