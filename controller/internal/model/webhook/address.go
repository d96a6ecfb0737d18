// Package webhook knows the services that take alerts: their URLs, and the form and size of their messages.
// A URL is a secret, so no error here repeats any part of one.
package webhook

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const maxURLBytes = 4096

// Target is where messages go, and in which form.
type Target struct {
	URL    *url.URL
	Format spec.WebhookFormat
}

// ParseHTTP reads an http or https URL. Its error completes a sentence about the URL.
func ParseHTTP(text string) (*url.URL, error) {
	u, err := parse(text)
	if err == nil && u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("does not start with https:// or http://")
	}
	return u, err
}

func parse(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	switch {
	case len(text) > maxURLBytes:
		return nil, errors.New("is longer than " + strconv.Itoa(maxURLBytes) + " bytes")
	case strings.ContainsFunc(text, unicode.IsSpace):
		return nil, errors.New("has a space or a line break in it")
	case err != nil || u.Scheme == "" || u.Hostname() == "":
		return nil, errors.New("is not a URL with a scheme and a host")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("has a port that is not from 1 to 65535")
	}
	return u, nil
}

// Parse reads a webhook's URL, which may be in one of shoutrrr's forms. With no format, the URL decides.
func Parse(text string, format spec.WebhookFormat) (Target, error) {
	u, err := parse(text)
	if err != nil {
		return Target{}, err
	}
	target, err := fromShoutrrr(u)
	if err != nil {
		return Target{}, err
	}
	target.Format = cmp.Or(format, target.Format, formatOf(target.URL))
	if query := target.URL.Query(); isDiscord(target.URL) && !query.Has("wait") {
		// Otherwise Discord reports success for a message that it then drops.
		query.Set("wait", "true")
		target.URL.RawQuery = query.Encode()
	}
	return target, nil
}

func isDiscord(u *url.URL) bool {
	host := "." + strings.ToLower(u.Hostname())
	return strings.HasSuffix(host, ".discord.com") || strings.HasSuffix(host, ".discordapp.com")
}

func formatOf(u *url.URL) spec.WebhookFormat {
	switch host := strings.ToLower(u.Hostname()); {
	case host == "hooks.slack.com", host == "hooks.slack-gov.com", isDiscord(u) && strings.HasSuffix(u.Path, "/slack"):
		return spec.FormatSlack
	case isDiscord(u):
		return spec.FormatDiscord
	}
	return spec.FormatJSON
}

var slackToken = regexp.MustCompile(`^(?:hook[-:])?([A-Za-z0-9]+)[-/,]([A-Za-z0-9]+)[-/,]([A-Za-z0-9]+)/?$`)

// fromShoutrrr gives the address that shoutrrr, which kured sends with, would post to.
func fromShoutrrr(u *url.URL) (Target, error) {
	at := func(format spec.WebhookFormat, host string, path ...string) (Target, error) {
		return Target{&url.URL{Scheme: "https", Host: host, Path: "/" + strings.Join(path, "/")}, format}, nil
	}
	parts := strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' })
	switch u.Scheme {
	case "https", "http":
		return Target{URL: u}, nil
	case "generic+https", "generic+http":
		u.Scheme = strings.TrimPrefix(u.Scheme, "generic+")
		return Target{URL: u}, nil
	case "generic":
		return generic(u)
	case "slack":
		token := u.User.String()
		if len(parts) > 0 {
			token = u.Hostname() + u.Path
		}
		if match := slackToken.FindStringSubmatch(token); match != nil && !strings.HasPrefix(token, "xox") {
			return at(spec.FormatSlack, "hooks.slack.com", "services", match[1], match[2], match[3])
		}
		return Target{}, errors.New("is not that of an incoming webhook of Slack; a bot's token does not work")
	case "discord":
		if token := u.User.Username(); token != "" {
			return at(spec.FormatDiscord, "discord.com", "api", "webhooks", u.Host, token)
		}
	case "mattermost":
		if len(parts) >= 1 {
			return at(spec.FormatSlack, u.Host, "hooks", parts[0])
		}
	case "rocketchat":
		if len(parts) >= 2 {
			return at(spec.FormatSlack, u.Host, "hooks", parts[0], parts[1])
		}
	default:
		return Target{}, errors.New("does not start with https://, http://, slack://, discord://, mattermost://, rocketchat:// or generic://")
	}
	return Target{}, errors.New("lacks its token")
}

// generic takes shoutrrr's own settings out of the query. An underscore marks a key that only looks like one.
func generic(u *url.URL) (Target, error) {
	own := []string{"contenttype", "disabletls", "template", "title", "titlekey", "messagekey", "method"}
	u.Scheme = "https"
	kept := url.Values{}
	for key, values := range u.Query() {
		switch name, value := strings.ToLower(key), strings.ToLower(values[0]); {
		case strings.HasPrefix(key, "@"), strings.HasPrefix(key, "$"), name == "method" && value != "post":
			return Target{}, errors.New("sets headers, fields or a method, which hkctl does not send")
		case name == "disabletls" && slices.Contains([]string{"true", "1", "yes", "y"}, value):
			u.Scheme = "http"
		case slices.Contains(own, name):
		case slices.Contains(own, strings.TrimLeft(name, "_")):
			kept[strings.TrimLeft(key, "_")] = values
		default:
			kept[key] = values
		}
	}
	u.RawQuery = kept.Encode()
	return Target{URL: u}, nil
}
