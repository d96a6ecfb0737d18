package lab

import (
	"errors"

	"github.com/hkctl/hkctl/lab/machine"
)

func (l *Lab) startSim() (machine.Backend, error) {
	return nil, errors.New("this build has none")
}
