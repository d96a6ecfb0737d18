package k3smodel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/token"
	"github.com/hkctl/hkctl/proto/layout"
)

// cannotExecute is a shell's status for a program that it could not run.
const cannotExecute = 126

// command is the k3s program outside its unit.
func (n *Node) command(ctx context.Context, c host.Command) int {
	binary, _ := n.machine.Host.ReadFile(layout.K3sBinary) // A missing one is no program either.
	version, executable := n.versionOf(binary)
	if !executable {
		fmt.Fprintln(c.Stderr, "k3s: cannot execute binary file: Exec format error")
		return cannotExecute
	}
	r := &run{Node: n, version: version, write: func(line string) { fmt.Fprintln(c.Stderr, line) }, ready: func() {}, said: map[string]time.Time{}}
	args := arguments{c.Argv[1:], c.Env}
	switch args.word(0) {
	case "":
		fmt.Fprintf(c.Stdout, "k3s version %s (simulated)\ngo version go1.24\n", version)
		return 0
	case "kubectl":
		c.Argv = c.Argv[1:]
		return n.kubectl(ctx, c)
	case "etcd-snapshot", "token", "secrets-encrypt":
		if server, err := r.load(config.Server, nil); err == nil && args.word(0) == "etcd-snapshot" {
			r.redirectLog(server)
		}
		return r.exit(ctx, r.askServer(args, c.Stdout))
	case "certificate":
		if args.word(1) == "rotate-ca" {
			return r.exit(ctx, r.askServer(args, c.Stdout))
		}
		r.log(signature.Info, "Successfully backed up certificates, please restart k3s server or agent to rotate certificates")
		return 0
	}
	return r.exit(ctx, r.main(ctx, c.Argv[1:]))
}

// askServer runs a subcommand that calls the running server.
func (r *run) askServer(args arguments, stdout io.Writer) error {
	s := r.serving.Load()
	if s == nil {
		return errors.New(signature.NoCACerts("dial tcp 127.0.0.1:6443: connect: connection refused"))
	}
	if !r.world.hasQuorum(s.member) {
		return errors.New("etcdserver: request timed out")
	}
	switch args.word(0) + " " + args.word(1) {
	case "etcd-snapshot save":
		compress := s.config.Bool("etcd-snapshot-compress")
		if given := args.flag("snapshot-compress", "etcd-snapshot-compress"); given != "" {
			compress = given == "true"
		}
		file, err := s.saveSnapshot(args.flag("name"), args.flag("dir", "etcd-snapshot-dir"), compress)
		if err == nil {
			r.log(signature.Info, signature.SnapshotSaved(file))
		}
		return err
	case "etcd-snapshot ls", "etcd-snapshot list":
		names, _ := r.machine.Host.Host().Files.List(layout.K3sSnapshotDir) // There is no folder before the first.
		fmt.Fprintln(stdout, "Name Location")
		for _, name := range names {
			fmt.Fprintf(stdout, "%s file://%s/%[1]s\n", name, layout.K3sSnapshotDir)
		}
	case "etcd-snapshot delete":
		for _, name := range args.words()[2:] {
			r.machine.Host.RemoveAll(layout.K3sSnapshotDir + "/" + name)
		}
	case "token rotate":
		return s.rotateToken(args.secret("token", "K3S_TOKEN"), args.secret("new-token", "K3S_NEW_TOKEN"), stdout)
	case "certificate rotate-ca":
		return s.rotateCAs(args, stdout)
	case "secrets-encrypt rotate-keys":
		fmt.Fprintln(stdout, "keys rotated, reencryption finished")
	case "secrets-encrypt status":
		fmt.Fprintln(stdout, "Encryption Status: Enabled\nCurrent Rotation Stage: reencrypt_finished")
	default:
		return fmt.Errorf("the model of k3s has no command %q", strings.Join(args.words(), " "))
	}
	return nil
}

func (s *server) rotateToken(oldText, newText string, stdout io.Writer) error {
	if oldText == "" {
		oldText = s.readText(layout.K3sServerToken)
	}
	old, oldErr := token.Parse(oldText)
	next, nextErr := token.Parse(newText)
	err := errors.Join(oldErr, nextErr)
	c := s.member.cluster
	s.world.locked(func() {
		// A server goes by the password that it started with, so a rotation can be repeated until it restarts.
		if err == nil && old.Password != s.password {
			err = errors.New("failed to rotate token: " + signature.NotAuthorized)
		}
		if err == nil {
			c.password = next.Password
		}
	})
	if err == nil {
		s.writeText(layout.K3sServerToken, token.Full(c.credentials.CA, token.ServerUser, next.Password))
		fmt.Fprintln(stdout, "Token rotated, restart k3s nodes with new token")
	}
	return err
}

// arguments is a command line whose flags all take a value, after "=" or a space.
type arguments struct{ argv, env []string }

func (a arguments) split() (words []string, flags map[string]string) {
	flags = map[string]string{}
	for i := 0; i < len(a.argv); i++ {
		arg := a.argv[i]
		if !strings.HasPrefix(arg, "-") {
			words = append(words, arg)
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !joined && i+1 < len(a.argv) && !slices.Contains([]string{"A", "all-namespaces", "no-headers"}, name) && !strings.HasPrefix(a.argv[i+1], "--") {
			i++
			value = a.argv[i]
		}
		flags[name] = value
	}
	return words, flags
}

func (a arguments) words() []string {
	words, _ := a.split()
	return words
}

func (a arguments) word(i int) string {
	if words := a.words(); i < len(words) {
		return words[i]
	}
	return ""
}

func (a arguments) flag(names ...string) string {
	_, flags := a.split()
	for _, name := range names {
		if value, ok := flags[name]; ok {
			return value
		}
	}
	return ""
}

func (a arguments) secret(flag, variable string) string {
	for _, pair := range a.env {
		if value, ok := strings.CutPrefix(pair, variable+"="); ok && a.flag(flag) == "" {
			return value
		}
	}
	return a.flag(flag)
}
