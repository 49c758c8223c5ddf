# AMS_DD: 15 bands of the amplitude modulation spectrum, with their time and channel deltas.
names: [ams]
