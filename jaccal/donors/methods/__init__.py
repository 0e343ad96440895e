"""The methods, behind one signature."""

from jaccal.donors.methods.auto import Auto
from jaccal.donors.methods.gaussian import Gaussian
from jaccal.donors.methods.method import Method
from jaccal.donors.methods.mode import Mode
from jaccal.donors.methods.vote import Hamming, Knn

METHODS: dict[str, type[Method]] = {m.name: m for m in (Auto, Knn, Hamming, Gaussian, Mode)}
