# A snapshot stands for a system with SELinux. With none, k3s would warn of a wrong domain, which hkctl reports.
selinux: false
