package ccm

import (
	"io"
	"net"
	"time"

	"github.com/spf13/pflag"
)

// flags are those of the real CCM that bear on what it asks Hetzner, with its defaults. The rest are ignored.
type flags struct {
	clusterCIDR                            net.IPNet
	monitorPeriod, statusPeriod, minResync time.Duration
	nodeWorkers                            int32
}

func parseFlags(args []string) (f flags, err error) {
	set := pflag.NewFlagSet("ccm", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.IPNetVar(&f.clusterCIDR, "cluster-cidr", net.IPNet{}, "")
	set.DurationVar(&f.monitorPeriod, "node-monitor-period", 5*time.Second, "")
	set.DurationVar(&f.statusPeriod, "node-status-update-frequency", 5*time.Minute, "")
	set.DurationVar(&f.minResync, "min-resync-period", 12*time.Hour, "")
	set.Int32Var(&f.nodeWorkers, "concurrent-node-syncs", 1, "")
	err = set.Parse(args)
	return f, err
}
