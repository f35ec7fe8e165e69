// An app that enrols, restarts and reports. scripts/check_c_hosts.py runs it in a deployment's folder, and then asks for the
// totals. Its arguments are the command `veilsum` and the leader's URL.

package veilsum

import java.io.File
import java.net.Proxy
import java.net.URI
import java.security.KeyStore
import java.security.cert.CertificateFactory
import java.time.Duration
import java.time.Instant
import javax.net.ssl.HttpsURLConnection
import javax.net.ssl.SSLContext
import javax.net.ssl.TrustManagerFactory

private class App(val leader: String) : Host {
    var disk: ByteArray? = null

    private val tls = SSLContext.getInstance("TLS").apply {
        val certificate = File("leader/tls.crt").inputStream().use(CertificateFactory.getInstance("X.509")::generateCertificate)
        val trusted = KeyStore.getInstance("PKCS12").apply { load(null); setCertificateEntry("leader", certificate) }
        init(null, TrustManagerFactory.getInstance("PKIX").apply { init(trusted) }.trustManagers, null)
    }

    override fun store(state: ByteArray) {
        disk = state.copyOf()
    }

    override fun post(path: String, body: ByteArray) =
        with(URI(leader + path).toURL().openConnection(Proxy.NO_PROXY) as HttpsURLConnection) {
            sslSocketFactory = tls.socketFactory
            doOutput = true
            setRequestProperty("content-type", "application/vnd.veilsum")
            outputStream.use { it.write(body) }
            responseCode to (errorStream ?: inputStream).use { it.readBytes() }
        }
}

private fun refusal(call: () -> Unit) = (runCatching(call).exceptionOrNull() as? VeilsumException)?.slug

fun main(arguments: Array<String>) {
    val (veilsum, leader) = arguments
    val (app, profile) = App(leader) to File("meter.profile").readBytes()
    val yesterday = Instant.now() - Duration.ofDays(1)

    Device(profile, null).use { device ->
        device.enrol(mapOf("tariff" to "dynamic", "rooms" to "5"), since = yesterday)
        check(refusal { device.publicKey() } == "unstored")
        check(refusal { device.record(mapOf("kwh" to "½")) } == "not-a-number")
        device.record(mapOf("kwh" to "4.125"), yesterday)
        check(device.run(app) == null && device.status().needsVoucher)
    }

    val device = Device(profile, app.disk)
    val issuer = ProcessBuilder(veilsum, "voucher", "devices", "--stream", "from-kotlin", "--key", device.publicKey())
    device.takeVoucher(issuer.start().inputStream.reader().readText())
    device.record(mapOf("kwh" to "3"), yesterday)
    device.flush()
    check(device.run(app)!! > yesterday)
    with(device.status()) { check(recorded == 2L && waiting == 0 && refusal == 0 && refusedField == -1) { this } }
    device.withdraw()
    check(device.run(app) == null)
    device.close()
    check(refusal { device.flush() } == "null")
}
