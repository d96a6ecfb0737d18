package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/sim"
)

// ask hands a request to the lab that this process runs in.
func ask(request lab.Request, stdin io.Reader) error {
	socket := os.Getenv(lab.ControlVariable)
	if socket == "" {
		return exit{statusUsage, errors.New("this command works only inside a lab; start one with: hk-lab run -- bash")}
	}
	status, err := lab.Ask(socket, request, stdin, os.Stdout, os.Stderr)
	if err != nil {
		status = statusFailed
	}
	return exit{status, err}
}

func execCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "exec SERVER -- COMMAND...",
		Short:   "Run a command on a machine, bypassing the agent",
		Example: "  hk-lab exec demo-cp-1 -- systemctl is-active k3s",
		Args:    cobra.MinimumNArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			return ask(lab.Request{Verb: lab.VerbExec, Name: args[0], Args: args[1:]}, os.Stdin)
		},
	}
}

func userDataCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "userdata SERVER",
		Short:   "Print a server's user data",
		Example: "  hk-lab userdata demo-cp-1",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return ask(lab.Request{Verb: lab.VerbUserData, Name: args[0]}, nil)
		},
	}
}

func statsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stats",
		Short:   "Print the Hetzner API's request counts as JSON",
		Example: "  hk-lab stats",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return ask(lab.Request{Verb: lab.VerbStats}, nil) },
	}
}

func faultCommand() *cobra.Command {
	var list bool
	cmd := &cobra.Command{
		Use:     "fault NAME [ARG...]",
		Short:   "Inject a fault, or --list them",
		Example: "  hk-lab fault --list\n  hk-lab fault sold-out cx23 fsn1\n  hk-lab fault power-off demo-cp-1",
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case list && os.Getenv(lab.ControlVariable) == "":
				return lab.PrintFaults(os.Stdout, lab.Faults(sim.Faults()))
			case list:
				return ask(lab.Request{Verb: lab.VerbListFaults}, nil)
			case len(args) == 0:
				return errors.New("name a fault; --list shows them")
			}
			return ask(lab.Request{Verb: lab.VerbFault, Name: args[0], Args: args[1:]}, nil)
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVar(&list, "list", false, "list the faults")
	return cmd
}

func autoscaleCommand() *cobra.Command {
	var list bool
	cmd := &cobra.Command{
		Use:     "autoscale POOL SIZE",
		Short:   "Resize a pool or node group as cluster-autoscaler would, and print the servers created or deleted",
		Example: "  hk-lab autoscale --list\n  hk-lab autoscale burst 2",
		RunE: func(cmd *cobra.Command, args []string) error {
			if list {
				return ask(lab.Request{Verb: lab.VerbListGroups}, nil)
			}
			if err := cobra.ExactArgs(2)(cmd, args); err != nil {
				return err
			}
			size, err := strconv.Atoi(args[1])
			if err != nil {
				return fmt.Errorf("SIZE is %q; give a number of servers", args[1])
			}
			return ask(lab.Request{Verb: lab.VerbAutoscale, Name: args[0], Size: size}, nil)
		},
	}
	cmd.Flags().BoolVar(&list, "list", false, "list the node groups")
	return cmd
}

func machineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "machine create NAME",
		Short: "Make machines that Hetzner's API does not know",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return errors.New("say what to do") },
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "create NAME",
		Short:   "Boot a stock machine that Hetzner's API does not know, and print its public address",
		Example: "  hk-lab machine create metal-1\n  hkctl node invite metal metal-1 | hk-lab exec metal-1 -- sh",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return ask(lab.Request{Verb: lab.VerbCreateMachine, Name: args[0]}, nil)
		},
	})
	return cmd
}
