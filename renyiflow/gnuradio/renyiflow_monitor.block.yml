id: renyiflow_monitor
label: Signal Monitor
category: '[renyiflow]'
flags: [python]

parameters:
- id: type
  label: Type
  dtype: enum
  options: [complex, float]
  option_attributes:
    iq: ['True', 'False']
  hide: part
- id: rate
  label: Sample Rate
  dtype: real
  default: samp_rate
- id: frequency
  label: Centre Frequency
  dtype: real
  default: '0'
- id: false_alarms
  label: False Alarms a Sample
  dtype: real
  default: '1e-9'
  hide: part
- id: vlen
  label: Channels
  dtype: int
  default: '1'
  hide: part

inputs:
- domain: stream
  dtype: ${ type }
  vlen: ${ vlen }

outputs:
- domain: message
  id: events
  optional: true

templates:
  imports: from renyiflow.gnuradio import hosting
  make: hosting.monitor(${type.iq}, ${vlen}, ${rate}, ${frequency}, false_alarms=${false_alarms})

documentation: |-
  Finds and measures the signals in complex samples, and any change in float ones. Each event is a
  dictionary, with the fields of renyiflow's event log. Tags named rx_freq and rx_time are followed.

file_format: 1
