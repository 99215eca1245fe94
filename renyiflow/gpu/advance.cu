// A team for each channel, when there are enough to fill the card.
KERNEL(NARROW) advance(const Arguments s) {
  const Index channel = team_number();
  if (channel < s.channels) advance_row(s, channel, row_of(s, channel), 0, s.length, true);
}
