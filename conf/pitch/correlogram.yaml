# Jin and Wang's saliences. Their dynamics are the defaults in cochsep/settings.py.
salience: correlogram
