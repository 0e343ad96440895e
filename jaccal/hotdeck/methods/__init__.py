"""The methods, behind one signature."""

from jaccal.hotdeck.methods.auto import Auto
from jaccal.hotdeck.methods.gaussian import Gaussian
from jaccal.hotdeck.methods.method import Method
from jaccal.hotdeck.methods.mode import Mode
from jaccal.hotdeck.methods.vote import Hamming, Knn

METHODS: dict[str, type[Method]] = {m.name: m for m in (Auto, Knn, Hamming, Gaussian, Mode)}
