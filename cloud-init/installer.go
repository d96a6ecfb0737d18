package cloudinit

import (
	_ "embed"
	"fmt"
	"path"
	"strings"

	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
)

// ProgramsPath is where programs travel over HTTPS on a stock image.
//
// The first server, on UploadPort, answers GET ProgramsPath with the
// Pins that it still lacks as JSON, and takes PUT ProgramsPath+NAME as xz: 204 once
// installed, 404 for another name, 422 for other content. It stops listening
// when it has both. Every other server asks a controller for
// GET ProgramsPath+"hk-agent/"+ARCH.
const ProgramsPath = "/programs/"

const (
	installUnit = "hk-install.service"
	installPath = "/etc/hkctl/install.json"
	scriptPath  = "/usr/local/lib/hkctl/install.py"
)

// The script is Python because cloud-init is: every image with one has the other.
//
//go:embed install.py
var script string

// install is the script's settings.
type install struct {
	layout.Format
	ControllerName string `json:"controller_name"`
	UploadPort     int    `json:"upload_port,omitzero"`
	Pins           Pins   `json:"pins,omitzero"`
}

// installUnitText runs the script at every boot until it has once succeeded.
const installUnitText = `[Unit]
Description=Install hkctl's programs
After=network.target
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart=/usr/bin/python3 -I -u %s %s %s
ExecStartPost=systemctl enable --now --no-block %s
ExecStartPost=systemctl disable %s
Restart=on-failure
RestartSec=2

[Install]
WantedBy=multi-user.target
`

func (u UserData) installerFiles() []file {
	settings := install{Format: layout.Format{Version: layout.BootFormat}, ControllerName: identity.ControllerName}
	if u.AwaitsUpload() {
		settings.UploadPort, settings.Pins = UploadPort(u.Stock), u.Pins
	}
	unit := fmt.Sprintf(installUnitText, scriptPath, path.Dir(installPath), path.Dir(layout.AgentBinary), strings.Join(u.Units(), " "), installUnit)
	files := []file{
		bootFile(installPath, settings),
		{Path: scriptPath, Permissions: "0644", Content: script},
		unitFile(installUnit, unit),
	}
	for _, unit := range layout.Units() {
		files = append(files, unitFile(unit.Name, unit.Text))
	}
	return files
}

func unitFile(name, content string) file {
	return file{Path: path.Join(layout.UnitDir, name), Permissions: "0644", Content: content}
}
