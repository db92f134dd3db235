"""Tables as Markdown."""


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def folded(summary, text):
    return f'<details markdown="1"><summary>{summary}</summary>\n\n{text}\n\n</details>'


def listed(values):
    return ", ".join(f"{value:.2f}" for value in values)


def with_interval(mean, low, high):
    return f"{mean:.2f} [{low:.2f}, {high:.2f}]"
