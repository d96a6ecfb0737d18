package shipped

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/agenttest"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const k3sUnit = `[Service]
Type=notify
NotifyAccess=all
ExecStart=/usr/local/bin/k3s server
Restart=always
RestartSec=5s
[Install]
WantedBy=multi-user.target
`

func TestTheShippedAgent(t *testing.T) {
	n := bootNode(t)
	n.step("converges", converges)
	n.step("stays small", staysSmall)
	n.step("repairs", repairs)
	n.step("serves calls", servesCalls)
	n.step("loses no line to a reboot", losesNoLine)
	n.step("outlasts a full disk", outlastsAFullDisk)
	n.step("updates itself", updatesItself)
	n.step("undoes", undoes)
}

func converges(n node) {
	k3s := n.controller.Offer([]byte("#!/bin/sh\nsystemd-notify --ready\nexec sleep infinity\n#" + strings.Repeat("x", 20<<20)))
	n.apply(func(d *pb.DesiredState) {
		d.ExecAllowed = true
		d.Network = &pb.Network{
			PrivateAddress: "10.0.0.3", PrivateMac: privateMAC, PrivateRange: "10.0.0.0/16", PrivateGateway: "10.0.0.1", PrivateMtu: 1450,
			PublicAddress: "198.18.1.3", FlannelInterface: true, Nat: true, FloatingIps: []string{"198.18.9.9"}, DnsServers: []string{"198.18.0.53"},
			Firewall: &pb.HostFirewall{Peers: []uint32{0xc6120104}, Ports: []*pb.GuardedPort{
				{First: 2379, Last: 2380}, {Udp: true, First: 8472}, {First: 6443, Sources: []string{"198.18.0.0/24", "::/0"}},
			}},
		}
		d.Packages = []string{"nftables"}
		d.Sysctls = []*pb.Sysctl{{Key: "net.ipv4.ip_local_port_range", Value: "20000 60000"}}
		d.Binaries = []*pb.Binary{{Path: layout.K3sBinary, Sha256: k3s, Links: []string{"/usr/local/bin/crictl"}}}
		d.Files = []*pb.File{{Path: layout.K3sConfig, Content: []byte("debug: false\n"), Mode: 0o600}}
		d.Units = []*pb.Unit{
			{Name: layout.K3sServerUnit, Content: k3sUnit, Running: true, RestartKey: "a", StartConditions: []string{layout.K3sConfig, "/100% \"odd\""}},
			{Name: layout.ControllerUnit, Running: true},
			{Name: "absent.timer"},
		}
	})
	n.awaitK3s()
	n.run(`ip route get 10.0.0.9 | grep -q 'via 10.0.0.1'; ip address | grep -q 198.18.9.9/32
		nft list table inet hkctl | grep -q 198.18.1.4; nft list table inet hkctl_nat | grep -q masquerade
		grep -q 20000 /proc/sys/net/ipv4/ip_local_port_range; grep -q 198.18.0.53 /etc/resolv.conf
		systemctl is-enabled k3s; systemctl is-active hk-controller`)
	n.apply(func(d *pb.DesiredState) { d.Units[0].RestartKey = "b" })
	n.await("k3s has restarted", func() bool { return n.health().GetUnits()[0].GetRestartKey() == "b" })
	n.awaitK3s()
	if seen := n.controller.Seen(); len(seen.Events)+len(seen.Health.GetProblems()) > 0 {
		n.Errorf("a healthy node reported %v and %v", seen.Events, seen.Health.GetProblems())
	}
}

// staysSmall measures CPU time too in a long run, which can afford to wait.
func staysSmall(n node) {
	number := func(script string) float64 {
		value, err := strconv.ParseFloat(n.run("cd /proc/$(systemctl show -P MainPID hk-agent); "+script), 64)
		must(n.T, err)
		return value
	}
	if os.Getenv("HKCTL_TEST_LONG") != "" {
		const nanoseconds = `cat task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'`
		time.Sleep(5 * time.Second)
		began, before := time.Now(), number(nanoseconds)
		time.Sleep(30 * time.Second)
		share := 100 * (number(nanoseconds) - before) / float64(time.Since(began))
		if n.Logf("idle: %.2f%% of a core", share); share > 0.5 {
			n.Error("that is over 0.5%")
		}
	}
	mebibytes := number(`awk '/VmRSS/ { print $2 }' status`) / 1024
	if n.Logf("resident: %.1f MiB", mebibytes); mebibytes > 20 {
		n.Error("that is over 20 MiB:", n.run("grep Rss /proc/$(systemctl show -P MainPID hk-agent)/status"))
	}
}

func repairs(n node) {
	for _, test := range [][2]string{
		{"chmod 644 /usr/local/bin/k3s", "had mode 0644"},
		{"printf y | dd of=/usr/local/bin/k3s bs=1 seek=9999 conv=notrunc", "had SHA-256"},
		{"rm /etc/systemd/system/k3s.service; systemctl daemon-reload", "k3s.service was missing"},
		{"rm /etc/systemd/system/multi-user.target.wants/k3s.service", "was disabled"},
		{"systemctl stop k3s", "was stopped"},
		{"nft flush ruleset", "firewall was missing"},
		{"ip link set " + n.health().GetPrivateInterface() + " down", "was down"},
		{"rm /usr/local/bin/hk-agent", "hk-agent was missing"},
		{"echo 'debug: true' >" + layout.K3sConfig, "had been edited"},
	} {
		n.awaitEvent(test[1], func() { n.run(test[0]) })
	}
	n.awaitK3s()
	n.run("ip route get 10.0.0.9 | grep -q 'via 10.0.0.1'; /usr/local/bin/hk-agent version; systemctl is-enabled k3s")
}

func servesCalls(n node) {
	shell := n.call(agenttest.Exec(&pb.ExecStart{Terminal: &pb.TerminalSize{Columns: 101, Rows: 33}, Term: "dumb"}))
	must(n.T, shell.Send(&pb.AnswerResponse{Input: &pb.ExecInput{Stdin: []byte("stty size; exit 7\n")}}))
	if got := shell.Finish(); got.Status != 7 || !strings.Contains(got.Stdout, "33 101") {
		n.Errorf("a login shell gave %+v", got)
	}
	n.run(`systemd-run --wait --unit=app sh -c 'printf "one\ntwo\nthr\377ee\n"; sleep 1'; journalctl --sync`)
	if got := n.call(agenttest.Logs(&pb.LogQuery{Units: []string{"app"}})).Finish(); !slices.Contains(got.Lines, "thr\xffee") {
		n.Errorf("the unit's log is %+v", got)
	}
	if got := n.call(agenttest.Logs(&pb.LogQuery{Units: []string{"app"}, Lines: 2})).Finish(); len(got.Lines) != 2 {
		n.Errorf("its last two lines are %+v", got)
	}
}

func losesNoLine(n node) {
	// These lines are written after the agent has gone, at the end of the old boot.
	n.run(`systemd-run --unit=last --remain-after-exit -p Before=hk-agent.service -p 'ExecStop=/bin/sh -c "seq -f last-%g 20 | systemd-cat"' true`)
	boot, events := n.health().GetBootId(), len(n.controller.Seen().Events)
	digest := n.controller.Edit(func(d *pb.DesiredState) {
		d.Operations = []*pb.Operation{{Id: "reboot", Action: &pb.Operation_Reboot{Reboot: &pb.Reboot{}}}}
	})
	n.await("the node is back", func() bool {
		health := n.health()
		return health.GetBootId() != boot && health.GetAppliedDigest() == digest &&
			health.GetOperations()[0].GetState() == pb.OperationState_OPERATION_STATE_SUCCEEDED
	})
	n.awaitK3s()
	n.await("each line has come once", func() bool {
		count := 0
		for _, entry := range n.controller.Seen().Journal {
			if strings.HasPrefix(string(entry.GetMessage()), "last-") {
				count++
			}
		}
		return count == 20
	})
	if more := n.controller.Seen().Events[events:]; len(more) > 0 {
		n.Errorf("a reboot caused %v", more)
	}
}

func outlastsAFullDisk(n node) {
	n.fault("full-disk")
	digest := n.controller.Edit(func(d *pb.DesiredState) { d.Files[0].Content = []byte(strings.Repeat("# more\n", 100_000)) })
	n.await("the full disk is named", func() bool {
		return slices.ContainsFunc(n.health().GetProblems(), func(p *pb.Problem) bool { return p.GetCause() == pb.Cause_CAUSE_DISK_FULL })
	})
	n.fault("heal")
	n.await("it has recovered", func() bool { return n.health().GetAppliedDigest() == digest && len(n.health().GetProblems()) == 0 })
	n.run("[ ! -e " + layout.AgentStateDir + "/agent.db.unusable ]")
}

func updatesItself(n node) {
	bad := []string{"junk", "#!/bin/sh\nexit 0\n", "#!/bin/sh\nkill -SEGV $$\n"}
	if os.Getenv("HKCTL_TEST_LONG") != "" {
		// This one tells systemd that it is ready, so only the trial's 45 seconds end it.
		bad = append(bad, "#!/usr/bin/python3\nimport os, socket, time\n"+
			"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'READY=1', os.environ['NOTIFY_SOCKET'])\ntime.sleep(999)\n")
	}
	offer := func(version string, binary []byte) func() {
		sum := n.controller.Offer(binary)
		return func() {
			n.controller.Edit(func(d *pb.DesiredState) { d.Agent = &pb.AgentUpdate{Version: version, Sha256: sum} })
		}
	}
	for i, binary := range bad {
		version := fmt.Sprintf("v1.0.%d", i+1)
		n.awaitEvent(version+" was rejected", offer(version, []byte(binary)))
	}
	n.awaitEvent("is now v2.0.0", offer("v2.0.0", buildAgent(n.T, n.TempDir(), "v2.0.0")))
	n.await("the trial is over", func() bool {
		_, over := n.try("[ ! -e " + layout.AgentPreviousBinary + " ]; systemctl is-active hk-agent-rollback | grep -q inactive")
		return over
	})
}

func undoes(n node) {
	n.apply(func(d *pb.DesiredState) { d.Network, d.Sysctls, d.Binaries, d.Files, d.Units = nil, nil, nil, nil, nil })
	n.await("all is gone", func() bool {
		left, _ := n.try(`set +e; nft list tables | grep hkctl; ip address | grep 198.18.9.9; grep 198.18.0.53 /etc/resolv.conf
			systemctl is-active k3s hk-controller | grep -x active; find /usr/local/bin /etc/systemd/system /etc/rancher ! -type d | grep -e k3s -e crictl`)
		return left == ""
	})
}
