"""Write march.txt and april.txt: made-up questions to a bank, one a line. April has a new topic."""

from pathlib import Path

import numpy as np

OPENINGS = ["How do I", "Can you help me", "Is there a way to", "Where can I", "I would like to"]
USUAL = ["order a card", "close my account", "change my address", "send money abroad", "get a statement"]
NEW = ["unblock my PIN", "reset a blocked PIN"]
ENDINGS = ["today", "in the app", "by phone", "at a branch", "before Friday", "online", "for free"]
CLOSINGS = ["", "Thanks.", "Please reply soon.", "It is urgent.", "Sorry to ask again.", "Best wishes."]


def question(rng, share_new):
    topics = NEW if rng.random() < share_new else USUAL
    return "{} {} {}? {}".format(*(rng.choice(words) for words in (OPENINGS, topics, ENDINGS, CLOSINGS)))


rng = np.random.default_rng(0)
for path, share_new in (("march.txt", 0), ("april.txt", 0.1)):
    Path(path).write_text("".join(question(rng, share_new).strip() + "\n" for _ in range(400)))
