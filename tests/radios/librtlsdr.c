// Stands in for librtlsdr, under the real rtl_tcp and the real SoapySDR module.
//
// Its air has noise, and a 16 ms burst at 100.3 MHz ten times a second. Like the real library it
// refuses some rates and tunings, and then carries on as it was. It is unplugged while the file
// named by DONGLE_UNPLUGGED exists, and it logs its gain to standard error.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile uint32_t rate = 2048000, tuning = 100000000, cancelled;

static int is_unplugged(void) {
  const char* flag = getenv("DONGLE_UNPLUGGED");
  return flag && !access(flag, F_OK);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

uint32_t rtlsdr_get_device_count(void) { return !is_unplugged(); }
const char* rtlsdr_get_device_name(uint32_t index) { return "Stand-in"; }
int rtlsdr_get_index_by_serial(const char* serial) { return is_unplugged() ? -2 : 0; }
int rtlsdr_get_tuner_type(void* dongle) { return 5; }  // R820T
uint32_t rtlsdr_get_center_freq(void* dongle) { return tuning; }
uint32_t rtlsdr_get_sample_rate(void* dongle) { return rate; }
int rtlsdr_cancel_async(void* dongle) { return cancelled = 1, 0; }
int rtlsdr_reset_buffer(void* dongle) { return cancelled = 0; }
int rtlsdr_set_tuner_gain(void* dongle, int tenths) { return fprintf(stderr, "gain %d\n", tenths), 0; }

int rtlsdr_get_device_usb_strings(uint32_t index, char* maker, char* product, char* serial) {
  return strcpy(maker, "Test"), strcpy(product, "Dongle"), strcpy(serial, "1"), 0;
}

int rtlsdr_open(void** dongle, uint32_t index) {
  *dongle = (void*)&rate;
  return -is_unplugged();
}

int rtlsdr_get_tuner_gains(void* dongle, int* tenths) {
  if (tenths) tenths[0] = 0, tenths[1] = 496;
  return 2;
}

int rtlsdr_set_sample_rate(void* dongle, uint32_t asked) {
  if (asked <= 225000 || asked > 3200000 || (asked > 300000 && asked <= 900000)) return -22;
  return rate = asked, 0;
}

int rtlsdr_set_center_freq(void* dongle, uint32_t asked) {
  if (is_unplugged() || asked < 24000000 || asked > 1766000000) return -1;
  return tuning = asked, 0;
}

int rtlsdr_read_async(void* dongle, void (*give)(uint8_t*, uint32_t, void*), void* context, uint32_t count, uint32_t bytes) {
  bytes = bytes ? bytes : 16 * 32 * 512;
  uint8_t* buffer = malloc(bytes);
  uint32_t noise = 1;
  for (double start = now(), time = 0; !cancelled && !is_unplugged();) {
    const double offset = 100.3e6 - tuning, step = 1.0 / rate;
    for (uint32_t at = 0; at < bytes; at += 2, time += step) {
      const int is_on = fabs(offset) < rate / 2 && fmod(time + 0.05, 0.1) < 0.016;
      for (int axis = 0; axis < 2; ++axis) {
        noise ^= noise << 13, noise ^= noise >> 17, noise ^= noise << 5;
        const double tone = is_on ? 40 * cos(2 * M_PI * (offset * time - axis / 4.0)) : 0;
        buffer[at + axis] = lrint(112 + __builtin_popcount(noise) + tone);
      }
    }
    if (start + time > now()) usleep((start + time - now()) * 1e6);
    if (!cancelled) give(buffer, bytes, context);
  }
  free(buffer);
  cancelled = 0;  // rtl_tcp reads again for its next client, with no reset
  return -is_unplugged();
}

#define ACCEPTED(name) int rtlsdr_##name() { return 0; }
ACCEPTED(close) ACCEPTED(get_freq_correction) ACCEPTED(get_tuner_gain) ACCEPTED(set_agc_mode)
ACCEPTED(set_bias_tee) ACCEPTED(set_direct_sampling) ACCEPTED(set_freq_correction)
ACCEPTED(set_offset_tuning) ACCEPTED(set_testmode) ACCEPTED(set_tuner_bandwidth)
ACCEPTED(set_tuner_gain_mode) ACCEPTED(set_tuner_if_gain) ACCEPTED(set_xtal_freq)
