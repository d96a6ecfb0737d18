# `hkctl plan` shows what this costs, and `hkctl schema` lists every setting.
version: 1
name: demo
os: debian-13 # microos and leapmicro need `hkctl image build` first
k3s:
  version: stable
control_planes:
  - name: cp
    type: cx23
    location: fsn1
    count: 1 # 3 survive the loss of one
workers:
  - name: general
    type: cx23
    location: fsn1
    count: 2
