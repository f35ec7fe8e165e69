// The part of veilsum.h that a reporting app needs, through JNA. Copy it into an app, and add to it from the header.

package veilsum

import com.sun.jna.IntegerType
import com.sun.jna.Library
import com.sun.jna.Native
import com.sun.jna.Pointer
import com.sun.jna.Structure
import com.sun.jna.ptr.PointerByReference
import java.time.Instant
import java.time.temporal.ChronoUnit

private const val NOW = -1L
private const val STORE = 1
private const val SEND = 2
private const val PHASE_NEEDS_VOUCHER = 1
private const val KEY_SIZE = 65

internal class Size(value: Int = 0) : IntegerType(Native.SIZE_T_SIZE, value.toLong(), true) {
    override fun toByte() = toInt().toByte()
    override fun toShort() = toInt().toShort()
}

@Structure.FieldOrder("name", "value")
internal class Field : Structure() {
    @JvmField var name = ""
    @JvmField var value = ""
}

@Structure.FieldOrder("wake", "bytes", "length", "kind", "path")
internal class Step : Structure() {
    @JvmField var wake = 0L
    @JvmField var bytes: Pointer? = null
    @JvmField var length = Size()
    @JvmField var kind = 0
    @JvmField var path = ByteArray(36)

    fun copyOfBytes(): ByteArray = bytes!!.getByteArray(0, length.toInt())
}

@Structure.FieldOrder("recorded", "rounded", "clamped", "lost", "waiting", "phase", "refusal", "refusedField")
class Status : Structure() {
    @JvmField var recorded = 0L
    @JvmField var rounded = 0L
    @JvmField var clamped = 0L
    @JvmField var lost = 0L
    @JvmField var waiting = 0
    @JvmField var phase = 0
    @JvmField var refusal = 0
    @JvmField var refusedField = 0

    val needsVoucher get() = phase == PHASE_NEEDS_VOUCHER
}

internal interface C : Library {
    fun veilsum_open(
        profile: ByteArray, profileLength: Size, state: ByteArray?, stateLength: Size, options: Pointer?,
        device: PointerByReference,
    ): Int
    fun veilsum_close(device: Pointer?)
    fun veilsum_enrol(device: Pointer?, attributes: Field?, count: Size, consent: String?, since: Long, now: Long): Int
    fun veilsum_public_key(device: Pointer?, key: ByteArray): Int
    fun veilsum_take_voucher(device: Pointer?, voucher: String): Int
    fun veilsum_record(device: Pointer?, reading: Field?, count: Size, time: Long, now: Long, flags: Pointer?): Int
    fun veilsum_flush(device: Pointer?): Int
    fun veilsum_withdraw(device: Pointer?, from: Long, now: Long): Int
    fun veilsum_erase(device: Pointer?): Int
    fun veilsum_poll(device: Pointer?, now: Long, step: Step): Int
    fun veilsum_stored(device: Pointer?): Int
    fun veilsum_receive(device: Pointer?, httpStatus: Int, body: ByteArray, length: Size, now: Long): Int
    fun veilsum_status(device: Pointer?, status: Status): Int
    fun veilsum_slug(code: Int, buffer: ByteArray, capacity: Size): Size
    fun veilsum_message(code: Int, buffer: ByteArray, capacity: Size): Size
}

private val c = Native.load("veilsum_c", C::class.java, mapOf(Library.OPTION_STRING_ENCODING to "UTF-8"))

class VeilsumException(val slug: String, message: String) : Exception(message)

private fun text(size: Int, write: (ByteArray) -> Unit) = Native.toString(ByteArray(size).also(write), "UTF-8")

private fun succeed(code: Int) {
    if (code != 0) {
        val slug = text(64) { c.veilsum_slug(code, it, Size(it.size)) }
        throw VeilsumException(slug, text(512) { c.veilsum_message(code, it, Size(it.size)) })
    }
}

private fun micros(time: Instant?) = time?.let { ChronoUnit.MILLIS.between(Instant.EPOCH, it) * 1000 } ?: NOW

private fun now() = micros(Instant.now())

// C wants the fields side by side, which is how `toArray` lays them out.
private fun fields(given: Map<String, String>): Field? {
    val array = if (given.isEmpty()) return null else Field().toArray(given.size)
    for ((field, entry) in array.map { it as Field }.zip(given.entries)) {
        field.name = entry.key
        field.value = entry.value
    }
    return array[0] as Field
}

/** What a device needs from its app. */
interface Host {
    /** Replaces the stored state, atomically and durably, or throws. The bytes are wiped afterwards. */
    fun store(state: ByteArray)

    /** POSTs to the leader, and returns the HTTP status and the body, or throws. */
    fun post(path: String, body: ByteArray): Pair<Int, ByteArray>
}

/** One device. A call that changes it counts once [run] has stored it. */
class Device(profile: ByteArray, state: ByteArray?) : AutoCloseable {
    private var handle: Pointer? = PointerByReference().also {
        succeed(c.veilsum_open(profile, Size(profile.size), state, Size(state?.size ?: 0), null, it))
    }.value

    @Synchronized fun status() = Status().also { succeed(c.veilsum_status(handle, it)) }
    @Synchronized fun publicKey(): String = text(KEY_SIZE) { succeed(c.veilsum_public_key(handle, it)) }
    @Synchronized fun takeVoucher(voucher: String) = succeed(c.veilsum_take_voucher(handle, voucher))
    @Synchronized fun flush() = succeed(c.veilsum_flush(handle))
    @Synchronized fun withdraw() = succeed(c.veilsum_withdraw(handle, NOW, now()))
    @Synchronized fun erase() = succeed(c.veilsum_erase(handle))

    @Synchronized
    fun enrol(attributes: Map<String, String>, consent: String? = null, since: Instant? = null) =
        succeed(c.veilsum_enrol(handle, fields(attributes), Size(attributes.size), consent, micros(since), now()))

    @Synchronized
    fun record(reading: Map<String, String>, time: Instant? = null) =
        succeed(c.veilsum_record(handle, fields(reading), Size(reading.size), micros(time), now(), null))

    /** Stores and sends all that is due. Returns when to run again, or null if only the app can move the device on. */
    @Synchronized
    fun run(host: Host): Instant? {
        while (true) {
            val step = Step().also { succeed(c.veilsum_poll(handle, now(), it)) }
            when (step.kind) {
                STORE -> {
                    val state = step.copyOfBytes()
                    try { host.store(state) } finally { state.fill(0) }
                    succeed(c.veilsum_stored(handle))
                }
                SEND -> {
                    val reply = runCatching { host.post(Native.toString(step.path), step.copyOfBytes()) }
                    val (status, body) = reply.getOrDefault(0 to ByteArray(0))
                    succeed(c.veilsum_receive(handle, status, body, Size(body.size), now()))
                }
                else -> return if (step.wake == Long.MAX_VALUE) null else Instant.EPOCH.plus(step.wake, ChronoUnit.MICROS)
            }
        }
    }

    @Synchronized
    override fun close() {
        c.veilsum_close(handle)
        handle = null
    }
}
