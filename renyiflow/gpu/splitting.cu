// Fills the card with a few long channels, by cutting each into pieces of time.
//
// The stages forget, so a piece can guess its starting state by running over the samples before
// it: its lead. Silence and invalid samples hold a state for any length of time, so every guess is
// checked against the state in which the piece before it ended. `guess` and `verify` take turns a
// few times, and `mend` does in order whatever is still wrong.

constexpr double ALIKE = 2e-5;  // relative, between states that lead to the same readings

struct Piece {
  Index number, channel;
  int lead, start, stop;  // times
  Row row;

  __device__ Piece(const Arguments& s, Index number) : number(number), channel(number / s.pieces) {
    start = number % s.pieces * s.piece_length, stop = lesser(start + s.piece_length, s.length);
    lead = start - lesser(start, s.lead);
    for (int stage = 0; stage < STAGES; ++stage) {
      row.records[stage] = s.stages[stage].ended + number;
      row.points[stage] = s.stages[stage].piece_points + number * points_in(stage);
    }
  }
};

__device__ inline void copy_record(const Record* from, Record* to) {
  copy((const double*)from, (double*)to, sizeof(Record) / sizeof(double));
}

__device__ inline void copy_row(Row from, Row to) {
  for (int stage = 0; stage < STAGES; ++stage) {
    copy_record(from.records[stage], to.records[stage]);
    copy(from.points[stage], to.points[stage], points_in(stage));
  }
}

// Whether a piece began where the one before it ended, as far as readings could tell.
__device__ inline bool follows_on(const Arguments& s, const Piece& piece) {
  // The histories are the same if they end at the same sample, and the lead has filled them.
  bool is_alike = !piece.lead || s.attempts[piece.number].valid_in_lead >= RING + GROUP;
  for (int stage = 0; stage < STAGES; ++stage) {
    const Record &began = s.stages[stage].began[piece.number], &ended = s.stages[stage].ended[piece.number - 1];
    is_alike &= began.seen == ended.seen;
    for (int field = FIRST_COMPARED + lanes::member(); field < sizeof(Record) / sizeof(double); field += TEAM) {
      const double ours = ((const double*)&began)[field], theirs = ((const double*)&ended)[field];
      const int deviation = DEVIATION_FIELD + (field - FIRST_COMPARED) / SCALE_FIELDS * SCALE_FIELDS;
      const double unit = POSITION_FIELDS >> field & 1 ? ((const double*)&ended)[deviation] : fabs(theirs);
      const double rounding = fabs(theirs) * (sizeof(Point) == 4 ? 1e-7 : 2e-16);
      is_alike &= fabs(ours - theirs) <= ALIKE * unit + rounding || (ours != ours && theirs != theirs);
    }
  }
  return lanes::all(is_alike);
}

// A team for each piece. At first it starts from the channel's state, and counts on every sample
// before it being valid. Later it starts from what `verify` has left in `began`.
KERNEL(NARROW) guess(const Arguments s) {
  if (team_number() >= s.channels * s.pieces) return;
  const Piece piece(s, team_number());
  Attempt& attempt = s.attempts[piece.number];
  if (s.round && !attempt.is_wrong) return;
  copy_row(row_of(s, piece.channel), piece.row);
  for (int stage = 0; stage < STAGES; ++stage) {
    Record* record = piece.row.records[stage];
    if (s.round && piece.lead) copy_record(s.stages[stage].began + piece.number, record);
    if (!s.round && !lanes::member()) record->seen += piece.lead;
  }
#pragma unroll 1
  for (int is_lead = 1; is_lead >= 0; --is_lead) {
    lanes::synchronise();
    const double seen = piece.row.records[0]->seen;
    advance_row(s, piece.channel, piece.row, is_lead ? piece.lead : piece.start, is_lead ? piece.start : piece.stop, !is_lead);
    if (!lanes::member()) (is_lead ? attempt.valid_in_lead : attempt.valid) = piece.row.records[0]->seen - seen;
    for (int stage = 0; stage < STAGES && is_lead; ++stage) {
      copy_record(piece.row.records[stage], s.stages[stage].began + piece.number);
    }
  }
}

// A team for each piece. A wrong one will try again from the end of the piece before, which has
// had longer to settle, and with the true count of samples.
KERNEL(NARROW) verify(const Arguments s) {
  if (team_number() >= s.channels * s.pieces) return;
  const Piece piece(s, team_number());
  Attempt& attempt = s.attempts[piece.number];
  int valid = 0;
  for (Index other = piece.channel * s.pieces + lanes::member(); other < piece.number; other += TEAM) {
    valid += s.attempts[other].valid;
  }
  valid = lanes::total(lanes::Of<int>(valid)) / SHARE;
  const double counted = s.stages[0].began[piece.number].seen - s.stages[0].records[piece.channel].seen;
  const bool is_wrong = piece.start && !(follows_on(s, piece) && counted == valid);
  for (int stage = 0; stage < STAGES && is_wrong; ++stage) {
    Record* seed = s.stages[stage].began + piece.number;
    copy_record(s.stages[stage].ended + piece.number - 1, seed);
    if (!lanes::member()) seed->seen = s.stages[stage].records[piece.channel].seen + (valid - attempt.valid_in_lead);
  }
  if (!lanes::member()) attempt.is_wrong = is_wrong;
}

// A team for each channel. It also leaves the last piece's state as the channel's.
KERNEL(NARROW) mend(const Arguments s) {
  if (team_number() >= s.channels) return;
  const Index first = team_number() * s.pieces, stop = first + s.pieces;
  bool is_redone = false;  // the piece before, so that its end may have moved
  for (Index number = first + 1; number < stop; ++number) {
    const auto is_right = [&](int ahead) { return number + ahead >= stop || !s.attempts[number + ahead].is_wrong; };
    if (!is_redone) {
      const unsigned wrong = ~lanes::bits(lanes::each(is_right, lanes::numbers()));
      number += wrong ? __ffs(wrong) - 1 : GROUP - 1;
      if (!wrong) continue;
    }
    const Piece piece(s, number);
    is_redone = !is_right(0) || !follows_on(s, piece);
    if (!is_redone) continue;
    copy_row(Piece(s, number - 1).row, piece.row);
    advance_row(s, piece.channel, piece.row, piece.start, piece.stop, true);
  }
  copy_row(Piece(s, stop - 1).row, row_of(s, team_number()));
}
