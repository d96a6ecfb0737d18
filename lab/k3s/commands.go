//go:build linux

package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/server"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
	"github.com/hkctl/hkctl/lab/k3s/token"
)

const localServer = "https://127.0.0.1:6443"

// stringFlag defines one flag under several names.
func stringFlag(flags *flag.FlagSet, value string, names ...string) *string {
	for _, name := range names {
		flags.StringVar(&value, name, value, "")
	}
	return &value
}

// etcdSnapshot asks the running server, which is why it fails when k3s is down.
func etcdSnapshot(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("give a command: save, ls, delete or prune")
	}
	c, err := config.Load(config.Server, config.Source{Root: os.DirFS("/"), Getenv: os.Getenv})
	if err != nil {
		return err
	}
	if err := redirectLog(c); err != nil {
		return err
	}
	request := supervisor.SnapshotRequest{Operation: args[0], Retention: c.Int("etcd-snapshot-retention")}
	flags := flag.NewFlagSet("k3s etcd-snapshot", flag.ContinueOnError)
	name := stringFlag(flags, "on-demand", "name")
	dir := stringFlag(flags, "", "dir", "etcd-snapshot-dir")
	dataDir := stringFlag(flags, c.String("data-dir"), "data-dir", "d")
	url := stringFlag(flags, localServer, "etcd-server", "s")
	given := stringFlag(flags, "", "etcd-token", "t")
	s3 := c.Bool("etcd-s3")
	flags.BoolVar(&s3, "s3", s3, "")
	flags.BoolVar(&s3, "etcd-s3", s3, "")
	compress := c.Bool("etcd-snapshot-compress")
	flags.BoolVar(&compress, "snapshot-compress", compress, "")
	flags.BoolVar(&compress, "etcd-snapshot-compress", compress, "")
	flags.IntVar(&request.Retention, "snapshot-retention", request.Retention, "")
	flags.IntVar(&request.Retention, "etcd-snapshot-retention", request.Retention, "")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if s3 {
		return server.ErrNoS3
	}
	if compress && request.Operation == "save" {
		return errors.New("the lab's k3s does not support --etcd-snapshot-compress")
	}
	request.Dir, request.Names = *dir, []string{*name}
	switch request.Operation {
	case "delete":
		if request.Names = flags.Args(); len(request.Names) == 0 {
			return errors.New("no snapshots given for removal")
		}
	case "save", "prune", "ls", "list":
		if flags.NArg() > 0 {
			return errors.New("this command does not take any arguments")
		}
	default:
		return fmt.Errorf("no help topic for '%s'", request.Operation)
	}
	client, err := connect(ctx, *url, *given, *dataDir)
	if err != nil {
		return err
	}
	files, err := supervisor.Snapshots.Call(ctx, client, request)
	if err != nil {
		return fmt.Errorf("see server log for details: %w", err)
	}
	return printSnapshots(request.Operation, files)
}

func printSnapshots(operation string, files []supervisor.Snapshot) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	if operation == "ls" || operation == "list" {
		fmt.Fprintln(table, "Name\tLocation\tSize\tCreated")
	}
	for _, file := range files {
		switch operation {
		case "save":
			proc.Log(signature.Info, signature.SnapshotSaved(file.Name))
		case "delete", "prune":
			proc.Infof("Snapshot %s deleted.", file.Name)
		default:
			fmt.Fprintf(table, "%s\tfile://%s\t%d\t%s\n", file.Name, file.Path, file.Size, file.Created.UTC().Format(time.RFC3339))
		}
	}
	return table.Flush()
}

func rotateToken(ctx context.Context, args []string) error {
	if len(args) == 0 || args[0] != "rotate" {
		return errors.New("of k3s token, the lab's k3s has only rotate")
	}
	flags := flag.NewFlagSet("k3s token rotate", flag.ContinueOnError)
	old := stringFlag(flags, os.Getenv("K3S_TOKEN"), "token", "t")
	replacement := stringFlag(flags, strings.ToLower(rand.Text()), "new-token")
	url := stringFlag(flags, cmp.Or(os.Getenv("K3S_URL"), localServer), "server", "s")
	dataDir := stringFlag(flags, "/var/lib/rancher/k3s", "data-dir", "d")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	client, err := connect(ctx, *url, *old, *dataDir)
	if err != nil {
		return err
	}
	if _, err := supervisor.RotateToken.Call(ctx, client, *replacement); err != nil {
		return err
	}
	fmt.Println("Token rotated, restart k3s nodes with new token")
	return nil
}

func rotateCAs(ctx context.Context, args []string) error {
	if len(args) == 0 || args[0] != "rotate-ca" {
		return errors.New("of k3s certificate, the lab's k3s has only rotate-ca")
	}
	flags := flag.NewFlagSet("k3s certificate rotate-ca", flag.ContinueOnError)
	dir, force := stringFlag(flags, "", "path"), flags.Bool("force", false, "")
	url := stringFlag(flags, cmp.Or(os.Getenv("K3S_URL"), localServer), "server", "s")
	dataDir := stringFlag(flags, "/var/lib/rancher/k3s", "data-dir", "d")
	switch err := flags.Parse(args[1:]); {
	case err != nil:
		return err
	case *dir == "":
		return errors.New(`Required flag "path" not set`) //nolint:staticcheck // k3s words it so.
	case !*force:
		return errors.New("the lab's k3s cannot validate new CAs, so it needs --force")
	}
	files := supervisor.Files{}
	for _, name := range server.Rotatable {
		files[name], _ = os.ReadFile(filepath.Join(*dir, name)) // k3s keeps what is not given.
	}
	client, err := connect(ctx, *url, "", *dataDir)
	if err != nil {
		return err
	}
	if _, err := supervisor.RotateCAs.Call(ctx, client, files); err != nil {
		return fmt.Errorf("see server log for details: %w", err)
	}
	fmt.Println("certificates saved to datastore")
	return nil
}

// connect reaches a server with the given token, or else with the one on disk.
func connect(ctx context.Context, url, given, dataDir string) (*supervisor.Client, error) {
	if given == "" {
		saved, err := os.ReadFile(filepath.Join(dataDir, "server/token"))
		if err != nil {
			return nil, err
		}
		given = strings.TrimSpace(string(saved))
	}
	return supervisor.Connect(ctx, url, given, token.ServerUser, pki.Pair{})
}
