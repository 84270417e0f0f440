"""Other people's audio classifiers, such as BirdNET, as analysers."""
