package progress

import (
	"io"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const frameTime = 100 * time.Millisecond

// Live returns a tracker that redraws a view on the terminal, which log also writes to.
// The environment, as NAME=value, describes that terminal. Close the tracker.
func Live(log *display.Printer, terminal io.Writer, environment []string) *Tracker {
	t := newTracker(log)
	t.screen = &screen{tracker: t, log: log}
	// With no input the terminal stays in its usual mode, so Ctrl-C is a signal as ever.
	program := tea.NewProgram(t.screen, tea.WithOutput(terminal), tea.WithInput(nil), tea.WithoutSignalHandler(), tea.WithEnvironment(environment))
	var running sync.WaitGroup
	running.Go(func() { _, _ = program.Run() }) // If it cannot draw, Close prints what was to stay.
	t.stop = sync.OnceFunc(func() {
		program.Send(closing{})
		running.Wait()
		if rest := t.screen.takeLines(); rest != "" {
			_, _ = io.WriteString(terminal, rest+"\n")
		}
	})
	return t
}

// screen is the live view's model.
type screen struct {
	tracker       *Tracker
	log           *display.Printer
	width, height int
	frame         int
	closing       bool

	mu sync.Mutex
	// lines wait to be printed above the view.
	lines []string
}

type (
	tick    struct{}
	closing struct{}
)

func capture(log *display.Printer, what func(*display.Printer)) string {
	var out strings.Builder
	what(log.Into(&out))
	return strings.TrimSuffix(out.String(), "\n")
}

func (s *screen) above(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, text)
}

func (s *screen) takeLines() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := strings.Join(s.lines, "\n")
	s.lines = nil
	return text
}

// Init starts the clock.
func (s *screen) Init() tea.Cmd {
	return tea.Tick(frameTime, func(time.Time) tea.Msg { return tick{} })
}

// Update moves to the next frame. It quits only at a tick, when no line is on its way to the terminal.
func (s *screen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		s.width, s.height = message.Width, message.Height
	case closing:
		s.closing = true
	case tick:
		s.frame++
		if s.closing {
			return s, tea.Quit
		}
		if text := s.takeLines(); text != "" {
			return s, tea.Sequence(tea.Println(text), s.Init())
		}
		return s, s.Init()
	}
	return s, nil
}

// View draws the nodes, the add-ons and what is awaited.
func (s *screen) View() tea.View {
	if s.closing {
		return tea.NewView("")
	}
	t := s.tracker
	t.mu.Lock()
	status, waiting := t.status, t.waiting()
	t.mu.Unlock()
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	text := capture(s.log, func(log *display.Printer) {
		if status != nil {
			log.Blank()
			log.Table("  ", rows(status, s.height-5))
			log.Blank()
			log.Tonef(display.Strong, "%s", display.Tally(status))
		}
		log.Linef("%c %s  %s", spinner[s.frame%len(spinner)], time.Since(t.start).Round(time.Second), waiting)
	})
	return tea.NewView(lipgloss.NewStyle().MaxWidth(s.width).Render(text))
}

// rows lists every node if that fits in the room, and otherwise every phase.
func rows(status *hkctlv1.ClusterStatus, room int) [][]display.Cell {
	var addons [][]display.Cell
	for _, addon := range status.GetAddons() {
		addons = append(addons, []display.Cell{{Text: addon.GetName()}, {}, display.ReadyCell(addon.GetReady()), {Text: addon.GetDetail(), Tone: display.Faint}})
	}
	var nodes [][]display.Cell
	if all := status.GetNodes(); len(all)+len(addons) <= room {
		for _, node := range all {
			nodes = append(nodes, nodeRow(node.GetName(), node.GetPhase(), node.GetDetail()))
		}
	} else {
		for _, group := range byPhase(all) {
			nodes = append(nodes, nodeRow(display.Count(len(group), "node"), group[0].GetPhase(), withDetail("such as "+group[0].GetName(), group[0].GetDetail())))
		}
	}
	all := append(nodes, addons...)
	return all[:min(len(all), max(room, 1))]
}

func nodeRow(name string, phase hkctlv1.Phase, detail string) []display.Cell {
	const stages = int(hkctlv1.Phase_PHASE_READY)
	cell, done := display.PhaseCell(phase), min(int(phase), stages)
	bar := strings.Repeat("●", max(done, 0)) + strings.Repeat("○", stages-max(done, 0))
	return []display.Cell{{Text: name}, {Text: bar, Tone: cell.Tone}, cell, {Text: detail, Tone: display.Faint}}
}
