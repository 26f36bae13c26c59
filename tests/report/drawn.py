"""What a figure has drawn."""


def lines(axes, marker="None"):
    return [line.get_xydata() for line in axes.lines if line.get_marker() == marker]


def labels(texts):
    return [text.get_text() for text in texts]
