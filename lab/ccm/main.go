package ccm

import (
	"context"
	"fmt"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// Main runs the CCM in a pod until ctx ends, and returns its exit status.
func Main(ctx context.Context, args []string) int {
	if err := runInPod(ctx, args); err != nil {
		fmt.Fprintln(os.Stderr, LogLine('F', StartFailure(err)))
		return 255
	}
	return 0
}

func runInPod(ctx context.Context, args []string) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	// The real CCM gives each of its four controllers 20 requests a second, and 30 at once.
	config.QPS, config.Burst = 4*20, 4*30
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	if length := len(os.Getenv("HCLOUD_TOKEN")); length != 0 && length != 64 {
		klog.Warningf("unrecognized token format, expected 64 characters, got %d, proceeding anyway", length)
	}
	cloud, err := Connect(ctx, Process{Args: args, Getenv: os.Getenv})
	if err != nil {
		return err
	}
	klog.Info("Hetzner Cloud k8s cloud controller lab started")
	return cloud.Run(client)
}

// LogLine has klog's format, whose first letter is the severity.
func LogLine(severity rune, message string) string {
	return fmt.Sprintf("%c%s       1 main.go:1] %s", severity, time.Now().Format("0102 15:04:05.000000"), message)
}
