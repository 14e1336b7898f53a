"""Draw predict.png from a run's predictions for review.txt, a model-written review of a fictional book.

python docs/images/draw.py RUN
"""

import sys
from pathlib import Path

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from tvtropes_baselines.prediction import Predictor

HERE = Path(__file__).resolve().parent
WIDTH, LINE, MARGIN = 1290, 38, 24
INK, FAINT, BAR, MARK = "#1c2430", "#7b8594", "#eef1f5", "#ffe08a"
PROSE, CODE = (ImageFont.truetype(findfont(name), 21) for name in ("DejaVu Sans", "DejaVu Sans Mono"))

results = Predictor.load(sys.argv[1], exact=True).stream((HERE / "review.txt").read_text().splitlines())
sentences = [sentence for result in results for sentence in result.sentences]
image = Image.new("RGB", (WIDTH, LINE * (len(sentences) + 1) + 2 * MARGIN), "white")
draw = ImageDraw.Draw(image)
draw.rectangle((0, 0, WIDTH, LINE + 12), BAR)
draw.text((MARGIN, 13), "$ tvtropes-books predict runs/minilm-tagger review.txt", FAINT, CODE)
for row, sentence in enumerate(sentences, start=1):
    left, top = MARGIN + 80, MARGIN + 8 + row * LINE
    for span in sentence.spans:
        start, end = (left + PROSE.getlength(sentence.text[:at]) for at in span)
        draw.rectangle((start - 2, top - 3, end + 2, top + 27), MARK)
    draw.text((MARGIN, top), f"{sentence.probability:.2f}", INK if sentence.is_spoiler else FAINT, CODE)
    draw.text((left, top), sentence.text, INK, PROSE)
image.save(HERE / "predict.png", optimize=True)
