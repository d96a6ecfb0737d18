package lab

import (
	"context"

	"github.com/syself/hrobot-go/models"

	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/robot"
)

// dedicated shows Robot every machine of CreateMachine's, under its own name.
type dedicated struct{ *Lab }

func (l dedicated) List() (all []robot.Machine) {
	for _, s := range l.Machines() {
		all = append(all, robot.Machine{Number: int(s.ID), Name: s.Name, IPv4: s.PublicIPv4, Off: !l.backend.Running(s.ID)})
	}
	return all
}

func (l dedicated) Press(ctx context.Context, m robot.Machine, button string) error {
	switch id := int64(m.Number); {
	case button == models.ResetTypePower && m.Off:
		return l.backend.Power(ctx, id, machine.PowerOn)
	case button == models.ResetTypePower:
		return l.backend.Power(ctx, id, machine.Shutdown)
	case m.Off:
		return nil // The reset button does nothing to a server that is off.
	default:
		return l.backend.Power(ctx, id, machine.Reset)
	}
}
