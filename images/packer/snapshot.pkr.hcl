# One snapshot of MicroOS or Leap Micro, with hkctl's agent and controller in it.
# `hkctl image build` sets the variables. The token comes from HCLOUD_TOKEN.

packer {
  required_version = ">= 1.9.0"

  required_plugins {
    hcloud = {
      source  = "github.com/hetznercloud/hcloud"
      version = "~> 1.6"
    }
  }
}

variable "os" {
  type = string

  validation {
    condition     = contains(["microos", "leapmicro"], var.os)
    error_message = "The os must be microos or leapmicro."
  }
}

variable "arch" {
  type = string

  validation {
    condition     = contains(["x86", "arm"], var.arch)
    error_message = "The arch must be x86 or arm."
  }
}

variable "server_type" {
  type        = string
  description = "The builder's type. The snapshot fits only types whose disk is at least as large."
}

variable "location" {
  type = string
}

variable "hkctl_version" {
  type = string
}

variable "build" {
  type        = string
  description = "Unique to this build. It labels the builder and the snapshot."
}

variable "payload" {
  type        = string
  description = "The folder with install.sh, and the programs and units that it installs."
}

locals {
  machine = { x86 = "x86_64", arm = "aarch64" }[var.arch]
  port    = { x86 = "", arm = "ports/aarch64/" }[var.arch]

  # Both addresses lead to the newest build, so the image is checked by signature, not by digest.
  image_url = {
    microos   = "https://download.opensuse.org/${local.port}tumbleweed/appliances/openSUSE-MicroOS.${local.machine}-ContainerHost-OpenStack-Cloud.qcow2"
    leapmicro = "https://download.opensuse.org/distribution/leap-micro/6.2/appliances/openSUSE-Leap-Micro.${local.machine}-Default-qcow.qcow2"
  }[var.os]
  opensuse_key_url         = "https://download.opensuse.org/distribution/leap/16.0/repo/oss/repodata/repomd.xml.key"
  opensuse_key_fingerprint = "AD485664E901B867051AB15F35A2F86E29B700A4"

  policy = {
    microos   = { flavour = "sle", sha256 = "aaaf5a0632d77db8c5808c6d1097167c934602639d628526c1ec0bd9cb2dd745" }
    leapmicro = { flavour = "slemicro", sha256 = "583f4b3d5f838e9e2bb450f7cc60142de15fc2deaa56687d15b07a73b80b8836" }
  }[var.os]
  policy_url         = "https://github.com/k3s-io/k3s-selinux/releases/download/v1.6.stable.1/k3s-selinux-1.6-1.${local.policy.flavour}.noarch.rpm"
  rancher_key_url    = "https://rpm.rancher.io/public.key"
  rancher_key_sha256 = "7d2415f7fc532c365c8874bfad966566daaa0d04a9a5ba14d1db6080a9c12629"

  # WireGuard itself is in the kernel. Its tools only help to look into it.
  extra_packages = { microos = "wireguard-tools", leapmicro = "" }[var.os]
}

source "hcloud" "snapshot" {
  # This image never runs: the rescue system overwrites the disk.
  image         = "ubuntu-24.04"
  rescue        = "linux64"
  location      = var.location
  server_type   = var.server_type
  server_name   = "hkctl-builder-${var.build}"
  server_labels = { "hkctl/build" = var.build }
  # At the default of 500ms, one build would spend the project's hourly rate limit.
  poll_interval = "5s"

  ssh_username = "root"
  ssh_timeout  = "10m"

  snapshot_name = "hkctl ${var.hkctl_version} ${var.os} ${var.arch} ${var.build}"
  snapshot_labels = {
    "hkctl/os"      = var.os
    "hkctl/version" = var.hkctl_version
    "hkctl/build"   = var.build
  }
}

build {
  sources = ["source.hcloud.snapshot"]

  # In the rescue system.
  provisioner "shell" {
    script = "${path.root}/download.sh"
    environment_vars = [
      "IMAGE_URL=${local.image_url}",
      "IMAGE_FILE=/root/image.qcow2",
      "KEY_URL=${local.opensuse_key_url}",
      "KEY_FINGERPRINT=${local.opensuse_key_fingerprint}",
    ]
  }

  provisioner "shell" {
    inline = ["qemu-img convert -f qcow2 -O host_device /root/image.qcow2 /dev/sda", "sync", "udevadm settle"]
  }

  provisioner "shell" {
    inline            = ["reboot"]
    expect_disconnect = true
    skip_clean        = true
  }

  # On the new system's first boot.
  provisioner "shell" {
    pause_before        = "20s"
    start_retry_timeout = "10m"
    inline              = ["command -v transactional-update", "mkdir -p /root/hkctl/payload"]
    max_retries         = 3
  }

  provisioner "shell" {
    script = "${path.root}/hold-updates.sh"
  }

  provisioner "file" {
    source      = "${path.root}/transaction.sh"
    destination = "/root/hkctl/transaction.sh"
  }

  provisioner "shell" {
    script = "${path.root}/packages.sh"
    environment_vars = [
      "POLICY_URL=${local.policy_url}",
      "POLICY_SHA256=${local.policy.sha256}",
      "KEY_URL=${local.rancher_key_url}",
      "KEY_SHA256=${local.rancher_key_sha256}",
      "EXTRA_PACKAGES=${local.extra_packages}",
    ]
  }

  provisioner "shell" {
    inline            = ["reboot"]
    expect_disconnect = true
    skip_clean        = true
  }

  # On its second, with the packages in place. Only from 5.5 on does transactional-update
  # report that a command failed, so look for the result.
  provisioner "shell" {
    pause_before        = "20s"
    start_retry_timeout = "10m"
    inline              = ["rpm --query k3s-selinux open-iscsi"]
    max_retries         = 3
  }

  provisioner "file" {
    source      = "${var.payload}/"
    destination = "/root/hkctl/payload"
  }

  provisioner "shell" {
    inline = ["sh /root/hkctl/payload/install.sh"]
  }

  provisioner "shell" {
    script = "${path.root}/configure.sh"
  }

  provisioner "shell" {
    script     = "${path.root}/seal.sh"
    skip_clean = true
  }
}
