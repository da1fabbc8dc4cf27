// Convolutions and pools over channels-last volumes. A pixel is a position in the whole batch.

// Arrays are (depth, height, width). Tap t at output position o reads o * stride + t * dilation - padding.
struct Window {
    Int input[3], output[3], size[3], stride[3], dilation[3], padding[3];

    __device__ int taps() const { return size[0] * size[1] * size[2]; }

    // The input pixel that a tap reads for an output pixel, or -1 in the padding.
    __device__ __forceinline__ int source(unsigned pixel, unsigned tap) const {
        int offset = 0, step = 1;
#pragma unroll
        for (int axis = 2; axis >= 0; axis--) {
            const int start = int(pixel % output[axis]) * stride[axis] - padding[axis];
            const int at = start + int(tap % size[axis]) * dilation[axis];
            if (at < 0 || at >= input[axis]) return -1;
            offset += at * step;
            step *= input[axis];
            pixel /= output[axis];
            tap /= size[axis];
        }
        return pixel * step + offset;
    }

    // Calls visit(tap, input pixel), in order, for the taps of an output pixel that fall inside the input.
    template <typename Visit> __device__ __forceinline__ void for_each_tap(unsigned pixel, Visit visit) const {
        const unsigned row = pixel / output[2], plane = row / output[1], image = plane / output[0];
        const int front = int(plane % output[0]) * stride[0] - padding[0];
        const int top = int(row % output[1]) * stride[1] - padding[1];
        const int left = int(pixel % output[2]) * stride[2] - padding[2];
        for (int i = 0, z = front; i < size[0]; i++, z += dilation[0]) {
            if (z < 0 || z >= input[0]) continue;
            for (int j = 0, y = top; j < size[1]; j++, y += dilation[1]) {
                if (y < 0 || y >= input[1]) continue;
                for (int k = 0, x = left; k < size[2]; k++, x += dilation[2]) {
                    if (x < 0 || x >= input[2]) continue;
                    visit((i * size[1] + j) * size[2] + k, ((image * input[0] + z) * input[1] + y) * input[2] + x);
                }
            }
        }
    }

    // Calls visit(tap, output position) for each tap along an axis that reads an input position.
    template <int axis, typename Visit> __device__ __forceinline__ void readers_along(unsigned at, Visit visit) const {
        const int padded = int(at) + padding[axis], beyond = padded - (size[axis] - 1) * dilation[axis];
        int position = beyond > 0 ? (beyond + stride[axis] - 1) / stride[axis] : 0;
        for (; position < output[axis] && position * stride[axis] <= padded; position++) {
            const int reach = padded - position * stride[axis];
            if (reach % dilation[axis] == 0) visit(reach / dilation[axis], position);
        }
    }

    // Calls visit(tap, output pixel) for each tap that reads an input pixel. Gradients gather, so need no atomics.
    template <typename Visit> __device__ __forceinline__ void for_each_reader(unsigned pixel, Visit visit) const {
        const unsigned row = pixel / input[2], plane = row / input[1], image = plane / input[0];
        readers_along<0>(plane % input[0], [&](int i, int z) {
            readers_along<1>(row % input[1], [&](int j, int y) {
                readers_along<2>(pixel % input[2], [&](int k, int x) {
                    visit((i * size[1] + j) * size[2] + k, ((image * output[0] + z) * output[1] + y) * output[2] + x);
                });
            });
        });
    }
};

// A row of [tap, channel] for each output pixel, which makes a convolution a matrix product.
KERNEL(unfold, const float* x; float* patches; Int count, channels; Window window;) {
    const unsigned taps = a.window.taps();
    FOR_EACH(i, a.count) {
        const unsigned cell = i / a.channels;
        const int source = a.window.source(cell / taps, cell % taps);
        a.patches[i] = source < 0 ? 0.0f : a.x[source * a.channels + i % a.channels];
    }
}

// The transpose of `unfold`.
KERNEL(refold, const float* patches; float* x; Int count, channels; Window window;) {
    const unsigned taps = a.window.taps();
    FOR_EACH(i, a.count) {
        const float* patches = a.patches + i % a.channels;
        float sum = 0.0f;
        a.window.for_each_reader(i / a.channels, [&](int tap, unsigned pixel) {
            sum += patches[(pixel * taps + tap) * a.channels];
        });
        a.x[i] = sum;
    }
}

// The channels of a grouped convolution, in all and in each group. The filter is [tap, group_in, out].
struct Channels {
    Int in, out, group_in, group_out;
};

KERNEL(convolve, const float *x, *filter; float* y; Int count; Channels channels; Window window;) {
    const Channels n = a.channels;
    FOR_EACH(i, a.count) {
        const unsigned out = i % n.out;
        const float *x = a.x + out / n.group_out * n.group_in, *filter = a.filter + out;
        float sum = 0.0f;
        a.window.for_each_tap(i / n.out, [&](int tap, unsigned pixel) {
            for (int c = 0; c < n.group_in; c++) {
                sum = fmaf(x[pixel * n.in + c], filter[(tap * n.group_in + c) * n.out], sum);
            }
        });
        a.y[i] = sum;
    }
}

KERNEL(convolve_input_gradient, const float *dy, *filter; float* dx; Int count; Channels channels; Window window;) {
    const Channels n = a.channels;
    FOR_EACH(i, a.count) {
        const unsigned in = i % n.in, first = in / n.group_in * n.group_out;
        const float *dy = a.dy + first, *filter = a.filter + in % n.group_in * n.out + first;
        float sum = 0.0f;
        a.window.for_each_reader(i / n.in, [&](int tap, unsigned pixel) {
            for (int c = 0; c < n.group_out; c++) {
                sum = fmaf(dy[pixel * n.out + c], filter[tap * n.group_in * n.out + c], sum);
            }
        });
        a.dx[i] = sum;
    }
}

// One gradient of the whole filter for each `span` output pixels, which the caller sums.
KERNEL(convolve_filter_gradient, const float *x, *dy; float* parts; Int count, pixels, span;
       Channels channels; Window window;) {
    const Channels n = a.channels;
    const unsigned taps = a.window.taps();
    FOR_EACH(i, a.count) {
        const unsigned out = i % n.out, row = i / n.out, cell = row / n.group_in, start = cell / taps * a.span;
        const float* x = a.x + out / n.group_out * n.group_in + row % n.group_in;
        float sum = 0.0f;
        for (unsigned pixel = start; pixel < start + a.span && pixel < unsigned(a.pixels); pixel++) {
            const int source = a.window.source(pixel, cell % taps);
            if (source >= 0) sum = fmaf(x[source * n.in], a.dy[pixel * n.out + out], sum);
        }
        a.parts[i] = sum;
    }
}

// Padding takes no part in a pool.
KERNEL(pool, const float* x; float* y; Int count, channels, is_maximum; Window window;) {
    FOR_EACH(i, a.count) {
        const float* x = a.x + i % a.channels;
        float largest = FLOAT_LOWEST, sum = 0.0f;
        int inside = 0;
        a.window.for_each_tap(i / a.channels, [&](int, unsigned pixel) {
            const float value = x[pixel * a.channels];
            largest = value > largest ? value : largest;
            sum += value;
            inside++;
        });
        a.y[i] = a.is_maximum ? largest : sum / inside;
    }
}

// For each output of a maximum pool, the first tap that has the maximum; of an average pool, the count of its taps.
KERNEL(pool_routes, const float* x; int* routes; Int count, channels, is_maximum; Window window;) {
    FOR_EACH(i, a.count) {
        float largest = -FLOAT_INFINITY;
        int winner = -1, inside = 0;
        a.window.for_each_tap(i / a.channels, [&](int tap, unsigned pixel) {
            const bool is_first = inside++ == 0;
            if (!a.is_maximum) return;
            const float value = a.x[pixel * a.channels + i % a.channels];
            if (is_first || value > largest) largest = value, winner = tap;
        });
        a.routes[i] = a.is_maximum ? winner : inside;
    }
}

KERNEL(pool_gradient, const int* routes; const float* dy; float* dx; Int count, channels, is_maximum; Window window;) {
    FOR_EACH(i, a.count) {
        float sum = 0.0f;
        a.window.for_each_reader(i / a.channels, [&](int tap, unsigned pixel) {
            const unsigned at = pixel * a.channels + i % a.channels;
            if (!a.is_maximum) sum += a.dy[at] * (1.0f / a.routes[at]);
            else if (a.routes[at] == tap) sum += a.dy[at];
        });
        a.dx[i] = sum;
    }
}
