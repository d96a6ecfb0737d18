module "site" {
  source = "./modules/site"
  most   = 4
}
