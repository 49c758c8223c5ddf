# Jin and Wang's saliences. Their dynamics are the defaults in cochsep/settings.
salience: correlogram
