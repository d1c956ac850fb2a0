package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waypost/waypost/shared/embedded/datadir"
	"github.com/waypost/waypost/shared/embedded/server"
)

func init() { commands = append(commands, newServeCommand) }

func newServeCommand() *cobra.Command {
	config := server.Config{Getenv: os.Getenv, Now: time.Now}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the embedded server",
		Long: "Run Waypost as one process, on SQLite. It logs JSON lines to standard error.\n" +
			"Behind a proxy, or for other machines, set WAYPOST_PUBLIC_URL to the URL that agents call.\n" +
			"docs/hosting.md has the steps, and docs/configuration.md the other settings.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			usual, err := datadir.Default()
			if config.Data == "" {
				if err != nil {
					return err
				}
				config.Data = usual
			}
			config.Log = cmd.ErrOrStderr()
			running, err := server.Start(config)
			if err != nil {
				return err
			}
			url := running.Settings.PublicURL.String()
			demo := shellWord(os.Args[0]) + " demo"
			if config.Data != usual {
				demo = "WAYPOST_URL=" + shellWord(url) + " " + demo
			}
			if running.Settings.AdmissionCredential != "" {
				demo += "   # with the same WAYPOST_ADMISSION_CREDENTIAL"
			} else if config.Data != usual {
				demo = `WAYPOST_ADMISSION_CREDENTIAL="$(cat ` + shellWord(config.Data.SecretPath(datadir.Admission)) + `)" ` + demo
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Waypost is serving %s from %s\nTo send a first message, run this in another terminal:\n\n  %s\n\n",
				url, config.Data, demo)
			// Under load the heap may grow by half, not double, before it is collected. At
			// rest it is so small that a few large messages would start a collection, so
			// this block raises the threshold. It takes no memory, being never touched.
			letHeapGrow(50)
			defer runtime.KeepAlive(make([]byte, 48<<20))
			return running.Wait(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&config.Listen, "listen", "127.0.0.1:8080", "the host:port to listen on")
	cmd.Flags().StringVar(&config.TLSCert, "tls-cert", "", "a PEM file with the certificate chain, to serve HTTPS")
	cmd.Flags().StringVar(&config.TLSKey, "tls-key", "", "a PEM file with the certificate's key")
	cmd.Flags().StringVar(&config.MetricsListen, "metrics-listen", "", "a separate host:port for Prometheus metrics")
	cmd.Flags().StringVar((*string)(&config.Data), "data", "", "the data folder (default: server, inside WAYPOST_HOME)")
	return cmd
}

// shellWord quotes text for a POSIX shell, if it needs it.
func shellWord(text string) string {
	if regexp.MustCompile(`^[\w@%+=:,./-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
